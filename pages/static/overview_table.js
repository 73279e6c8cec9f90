// The table of the Overview page. Text is set with `textContent`, so it is never parsed as HTML.
export default function ({ data, parentElement, setTriggerValue }) {
  const append = (parent, tag, textContent = "", properties = {}) =>
    parent.appendChild(Object.assign(document.createElement(tag), { textContent }, properties));
  parentElement.querySelector("table")?.remove();
  const table = append(parentElement, "table", "", { className: "overview" });
  const headingRow = append(append(table, "thead"), "tr");
  for (const heading of data.headings) append(headingRow, "th", heading, { scope: "col" });
  for (const { key, areaType, state, cells: [name, stateLabel, ...figures], notes } of data.rows) {
    const body = append(table, "tbody", "", { className: key === data.selectedKey ? "selected" : "" });
    const row = append(body, "tr");
    const nameCell = append(row, "th", "", { scope: "row" });
    append(nameCell, "button", name, { dir: "auto" });
    append(nameCell, "small", areaType);
    const stateCell = append(row, "td", "", { className: "state" });
    if (state) append(stateCell, "img", "", { alt: "", src: `data:image/svg+xml,${encodeURIComponent(data.symbols[state])}` });
    append(stateCell, "span", stateLabel);
    figures.forEach((text, index) => (append(row, "td", text).dataset.heading = data.headings[index + 2]));
    if (notes.length) append(append(body, "tr"), "td", notes.join(" "), { className: "notes", colSpan: data.headings.length });
    body.onclick = () => {
      setTriggerValue("selected", key);
      document.querySelector(".st-key-overview-stage")?.scrollIntoView({ behavior: "smooth", block: "start" });
    };
  }
}
