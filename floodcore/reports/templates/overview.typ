#import "first_page.typ": *

#let overview = data.content
#let header = overview.header

#set document(title: header.title, author: header.agency, keywords: overview.keywords)
#show: apply-styles.with(8.5pt)
#show: apply-page.with(header)

#render-above-map(header, (messages: overview.messages, metrics: overview.metrics, warnings: overview.warnings, note: none))
#if overview.map != none {
  render-map-figure(overview.map)
  block(above: gutter, breakable: false, render-bottom-legend(header))
}
#block(above: 2.5mm, text(size: 7.5pt, render-text(overview.limitations)))

// The notes of an area span its columns, in the same unbreakable cell, so that a page break cannot separate them.
#let render-row(cells, below: none) = block(breakable: false, {
  grid(columns: (7mm, 34fr, 26fr, 25fr, 22fr, 15fr, 19fr, 38fr), column-gutter: 2mm, ..cells)
  below
})

#let render-area(row) = {
  let (name, state, ..figures) = row.cells.map(render-text)
  render-row(
    (
      str(row.number),
      strong(name) + block(above: 1.3mm, render-caption(row.area_type)),
      if row.symbol == none { state } else { grid(columns: (3.8mm, 1fr), move(dy: -0.5mm, render-symbol(row.symbol, 3mm)), state) },
      ..figures,
    ),
    below: for note in row.notes {
      block(above: 1.5mm, inset: if data.rtl { (right: 9mm) } else { (left: 9mm) }, text(fill: warning-colour, render-text(note)))
    },
  )
}

#if overview.rows != () {
  set text(size: 7.5pt, number-width: "tabular")
  block(above: section-spacing, table(
    columns: 1fr,
    stroke: (_, row) => (bottom: if row == 0 { 0.6pt + accent-colour } else { rule-stroke }),
    inset: (x: 0mm, y: 1.5mm),
    table.header(render-row(("", ..overview.headings.map(render-caption)))),
    ..overview.rows.map(render-area),
  ))
}
#if overview.map_warnings != none { text(size: 7.5pt, render-warnings(overview.map_warnings)) }
#render-credits(header)
