//! One workload's rates as bars, in SVG that suits light and dark pages.

use std::fmt::Write;

use crate::report::rate;

const LABEL_WIDTH: f64 = 190.0;
const BAR_WIDTH: f64 = 400.0;
const ROW_HEIGHT: usize = 26;

pub fn draw(title: &str, bars: &[(String, f64)]) -> String {
    let (height, longest) =
        (ROW_HEIGHT * (bars.len() + 1) + 8, bars.iter().map(|it| it.1).fold(0.0, f64::max));
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{height}" font-family="sans-serif" font-size="13" fill="#768390">
<text y="16" font-weight="bold">Updates per second: {title}</text>
"##
    );
    for (index, (label, per_second)) in bars.iter().enumerate() {
        let (top, width) = (ROW_HEIGHT * (index + 1) + 4, BAR_WIDTH * per_second / longest);
        let (label, colour) = match label.starts_with("official") {
            true => (label.clone(), "#adb5bd"),
            false => (format!("turnwire {}", label.replace('`', "")), "#2f81f7"),
        };
        let (line, after, figure) = (top + 14, LABEL_WIDTH + width + 6.0, rate(*per_second));
        _ = writeln!(
            svg,
            r#"<text y="{line}">{label}</text><rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1}" height="18" fill="{colour}"/><text x="{after:.1}" y="{line}">{figure}</text>"#
        );
    }
    svg + "</svg>\n"
}
