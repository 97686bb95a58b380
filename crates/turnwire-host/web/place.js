// Keeps a reader's place. The scroller is reversed, so it follows new text at its end, and history
// added above moves nothing. This makes up for what grows below a reader who has scrolled back.

const AT_END_PIXELS = 4;

/** @param {HTMLElement} scroller @param {HTMLElement} sheet Its only child. @returns {() => void} Stops it. */
export function holdPlace(scroller, sheet) {
  /** @type {ReturnType<typeof anchorAt> | undefined} */
  let anchor;

  /** @param {Element} element @param {boolean} isClicked */
  function anchorAt(element, isClicked) {
    const below = sheet.getBoundingClientRect().bottom - element.getBoundingClientRect().top;
    return {
      element,
      isClicked,
      depth: below - scroller.clientHeight,
      scrollTop: scroller.scrollTop,
    };
  }

  function hold() {
    const isAtEnd = () => scroller.scrollTop > -AT_END_PIXELS;
    let remainder = 0;
    if (anchor?.element.isConnected && (anchor.isClicked || !isAtEnd())) {
      const growth = anchorAt(anchor.element, false).depth - anchor.depth;
      // Near the top, the browser has already made up for a part of any shrinking.
      const isAtTop = scroller.scrollHeight + scroller.scrollTop - scroller.clientHeight <= 1;
      const from = growth < 0 && isAtTop ? anchor.scrollTop : scroller.scrollTop;
      // Any write would interrupt a fling, and scrolling is in whole pixels.
      if (Math.round(growth) !== 0) scroller.scrollTop = from - Math.round(growth);
      remainder = growth - Math.round(growth);
    }
    const element = isAtEnd()
      ? undefined
      : lowestInView(sheet, scroller.getBoundingClientRect().bottom);
    anchor = element && anchorAt(element, false);
    if (anchor) anchor.depth -= remainder;
  }

  const observer = new ResizeObserver(hold);
  observer.observe(sheet);
  observer.observe(scroller);
  scroller.onscroll = hold;
  // What is unfolded opens downwards.
  scroller.onclick = ({ target }) => {
    const element = target instanceof Element && target.closest("summary");
    if (element) anchor = anchorAt(element, true);
  };
  return () => observer.disconnect();
}

/** @param {Element} sheet @param {number} edge The view's lower one. */
function lowestInView(sheet, edge) {
  /** @param {Iterable<Element>} elements */
  const lowest = (elements = []) =>
    [...elements].findLast((element) => {
      const { top, height } = element.getBoundingClientRect();
      return height > 0 && top < edge;
    });
  const block = lowest(lowest(sheet.querySelector(".transcript")?.children)?.children);
  return lowest(block?.querySelectorAll(".message .part")) ?? block;
}
