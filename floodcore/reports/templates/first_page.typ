// The text above and below the briefing's map. It is measured first, so that the map can fill the remaining height.
#import "components.typ": *

#let page-width = 186mm
#let page-height = 274mm
#let section-spacing = 3.2mm

#let apply-page(header, body) = {
  set page(
    paper: "a4",
    margin: (x: (210mm - page-width) / 2, top: 10mm, bottom: 287mm - page-height),
    footer-descent: 3.2mm,
    footer: context {
      set text(size: 6.5pt, fill: muted-colour)
      let footer-items = (header.document_type, header.issued, header.translation).filter(item => item != "")
      grid(
        columns: (1fr, auto),
        column-gutter: gutter,
        footer-items.map(render-text).join(" · "),
        text(dir: ltr, counter(page).display("1 / 1", both: true)),
      )
    },
  )
  body
}

#let render-section((name, paragraphs)) = {
  heading(level: 2, render-text(name))
  for string in paragraphs { par(render-text(string)) }
}

#let render-table(report-table) = {
  heading(level: 2, render-text(report-table.heading))
  set text(size: 0.94em, number-width: "tabular")
  set table.cell(breakable: false)
  let has-text = report-table.columns.any(((_, is-number)) => not is-number)
  let compute-column-width(index) = calc.clamp(calc.max(..report-table.rows.map(row => row.at(index).clusters().len())), 14, 45) * 1fr
  table(
    columns: report-table.columns.enumerate().map(((index, (_, is-number))) => {
      if is-number and has-text { auto } else { compute-column-width(index) }
    }),
    align: report-table.columns.enumerate().map(((index, (_, is-number))) => {
      horizon + if is-number and index > 0 { right } else { start }
    }),
    stroke: (_, row) => (bottom: if row == 0 { 0.6pt + accent-colour } else { rule-stroke }),
    inset: (x: 1.5mm, y: 1.25mm),
    table.header(..report-table.columns.map(((name, _)) => context {
      let label-text = text(size: 6.5pt, fill: muted-colour, render-text(name))
      block(width: calc.min(measure(label-text).width + 0.1mm, 19mm), label-text)
    })),
    ..report-table.rows.flatten().map(render-text),
  )
  if report-table.note != "" { block(above: 1.5mm, render-caption(report-table.note)) }
}

#let render-warnings((name, paragraphs)) = render-warning({
  block(below: 1.7mm, text(weight: "bold", fill: warning-colour, render-text(name)))
  list(spacing: 0.7em, ..paragraphs.map(render-text))
})

#let render-above-map(header, first_page) = block(width: 100%, inset: (bottom: 2.5mm), {
  render-header(header)
  let (name, messages) = first_page.messages
  block(above: section-spacing, grid(
    columns: (1fr, 80mm),
    column-gutter: 5mm,
    {
      heading(level: 2, render-text(name))
      set text(size: 1.08em)
      let marker = box(width: 1.5mm, height: 1.5mm, baseline: -0.2mm, fill: accent-colour)
      list(marker: [#sym.zws#marker], spacing: 0.95em, ..messages.map(render-text))
    },
    render-metrics(first_page.metrics, 2),
  ))
  if first_page.warnings != none { render-warnings(first_page.warnings) }
  if first_page.note != none {
    let (name, string) = first_page.note
    render-callout(accent-colour, panel-colour, text(weight: "bold", fill: accent-colour, render-text(name)) + h(0.8em) + render-text(string))
  }
})

// The sections, split between two columns so that the taller column is as short as possible.
#let render-below-map(header, first_page) = block(width: 100%, inset: (top: section-spacing), context {
  let parts = first_page.tables.map(render-table) + first_page.sections.map(render-section)
  let width = (page-width - 6mm) / 2
  let heights = parts.map(part => measure(block(width: width, part)).height + section-spacing)
  let split-index = range(1, parts.len()).sorted(key: index => calc.max(heights.slice(0, index).sum(), heights.slice(index).sum())).first()
  let render-column(parts) = stack(spacing: section-spacing, ..parts)
  grid(columns: (width, width), column-gutter: 6mm, render-column(parts.slice(0, split-index)), render-column(parts.slice(split-index)))
  render-credits(header)
})
