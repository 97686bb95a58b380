//! The text of `stream N BYTES`.

const DIGITS: usize = 10;
const CODE_FROM_BYTES: usize = 1024;

pub struct Chunks(String);

impl Chunks {
    pub fn new(bytes: usize) -> Self {
        if bytes < CODE_FROM_BYTES {
            return Self::filled("x", bytes);
        }
        let mut text = "0".repeat(DIGITS);
        let mut seed = 1_u32;
        while text.len() < bytes {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            text.push_str(&line_of_code(seed >> 8));
        }
        text.truncate(bytes);
        Self(text)
    }

    /// `pattern` must be ASCII.
    pub fn filled(pattern: &str, bytes: usize) -> Self {
        let mut text = pattern.repeat(bytes.div_ceil(pattern.len()));
        text.truncate(bytes);
        Self(text)
    }

    /// The chunk with this index. One shorter than ten bytes has the index's last digits.
    pub fn numbered(&mut self, mut index: u64) -> &str {
        let mut digits = [b'0'; DIGITS];
        for digit in digits.iter_mut().rev() {
            (*digit, index) = (b'0' + (index % 10) as u8, index / 10);
        }
        let length = self.0.len().min(DIGITS);
        let digits = std::str::from_utf8(&digits[DIGITS - length..]).expect("digits are ASCII");
        self.0.replace_range(..length, digits);
        &self.0
    }
}

fn line_of_code(choice: u32) -> String {
    let name =
        ["id", "frame", "session", "max_buffered_bytes", "next_expected"][choice as usize % 5];
    let indent = "    ".repeat(1 + (choice as usize >> 4) % 3);
    match (choice >> 8) % 6 {
        0 => format!("{indent}let {name} = table.get(\"{name}\").unwrap_or_default();\n"),
        1 => format!("{indent}if {name}.len() > {} {{\n", choice % 4096),
        2 => format!("{indent}println!(\"{name}: {{}}\\n\", {name});\n"),
        3 => format!("{indent}// The {name} is checked once, before anything else uses it.\n"),
        4 => format!("{indent}self.{name} = other.{name}.clone();\n"),
        _ => format!("{indent}}}\n"),
    }
}
