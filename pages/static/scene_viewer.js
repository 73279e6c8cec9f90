// The lesson's interactive images. `pages/components/scene_viewer.py` builds `data`.
function createElement(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function createFrame(parent, url, alt) {
  const frame = createElement("div", parent, { className: "frame" });
  createElement("img", frame, { src: url, alt, draggable: false });
  return frame;
}

// Images side by side. A click on any of them reports its position, as fractions of the width and the height.
function renderPixelPicker(root, { data, setTriggerValue }) {
  const moveMarkers = ([x, y]) => {
    for (const { style } of root.querySelectorAll(".marker")) Object.assign(style, { left: `${100 * x}%`, top: `${100 * y}%` });
  };
  root.replaceChildren();
  data.urls.forEach((url, index) => {
    const figure = createElement("figure", root);
    const frame = createFrame(figure, url, data.captions[index]);
    createElement("i", frame, { className: "marker" });
    createElement("figcaption", figure, { textContent: data.captions[index] });
    frame.onclick = ({ clientX, clientY }) => {
      const bounds = frame.getBoundingClientRect();
      const position = [(clientX - bounds.left) / bounds.width, (clientY - bounds.top) / bounds.height];
      moveMarkers(position);
      setTriggerValue("click", position);
    };
  });
  moveMarkers(data.position);
}

// Two images under a draggable divider, which keeps its position when they change.
function renderSwipe(root, { data }) {
  const value = root.querySelector("input")?.value ?? 50;
  if (root.renderedData === JSON.stringify(data)) return; // replacing the input would interrupt a drag
  root.renderedData = JSON.stringify(data);
  root.replaceChildren();
  const frame = createFrame(root, data.urls[0], data.captions[0]);
  createElement("img", frame, { src: data.urls[1], alt: data.captions[1] });
  for (const textContent of data.captions) createElement("span", frame, { textContent });
  createElement("i", frame, { className: "divider" });
  const input = createElement("input", frame, { type: "range", value, ariaLabel: data.label });
  input.oninput = () => frame.style.setProperty("--position", `${input.value}%`);
  input.oninput();
}

// A grid of toggle buttons over an image. The browser owns the selection, so a slow rerun cannot undo a later click.
function renderSquareSelector(root, { data, setStateValue }) {
  if (root.childElementCount) return;
  const grid = createElement("div", createFrame(root, data.url, ""), { className: "grid" });
  grid.style.setProperty("--count", data.countPerAxis);
  const buttons = Array.from({ length: data.countPerAxis ** 2 }, (_, index) =>
    createElement("button", grid, { ariaLabel: `${data.label} ${index + 1}`, ariaPressed: data.selection.includes(index) }),
  );
  for (const button of buttons) {
    button.onclick = () => {
      button.ariaPressed = button.ariaPressed !== "true";
      setStateValue("selection", buttons.flatMap(({ ariaPressed }, index) => (ariaPressed === "true" ? [index] : [])));
    };
  }
}

const RENDERERS = { picker: renderPixelPicker, swipe: renderSwipe, squares: renderSquareSelector };

export default function renderViewer(component) {
  const { parentElement, data } = component;
  const root = parentElement.querySelector(".viewer") ?? createElement("div", parentElement, { className: `viewer ${data.kind}` });
  RENDERERS[data.kind](root, component);
}
