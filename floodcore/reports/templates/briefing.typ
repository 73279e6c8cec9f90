#import "first_page.typ": *

#let briefing = data.content
#let (header, first_page) = briefing
#let (is-legend-beside, _, _, are-insets-beside, first-page-inset-count, columns, _) = briefing.layout

#set document(title: header.title, author: header.agency, keywords: briefing.keywords)
#show: apply-styles.with(first_page.text_pt * 1pt)
#show: apply-page.with(header)

#let maps = {
  let parts = (render-map-figure(briefing.map),)
  if first-page-inset-count > 0 {
    parts.push(grid(columns: columns, gutter: gutter, ..briefing.insets.slice(0, first-page-inset-count).map(render-map-figure)))
  }
  grid(columns: if are-insets-beside { 2 } else { 1 }, gutter: gutter, ..parts)
}

#render-above-map(header, first_page)
#if is-legend-beside {
  grid(columns: (auto, 1fr), column-gutter: gutter, maps, render-side-legend(header))
} else {
  align(center, block(align(start, maps)))
  block(above: gutter, render-bottom-legend(header))
}
#render-below-map(header, first_page)

#pagebreak(weak: true)
#set text(size: 8pt)
#let render-block = block.with(width: 100%, below: 6mm)
#let remaining-insets = briefing.insets.slice(first-page-inset-count)
#if briefing.overflow_warnings != none { render-block(render-warnings(briefing.overflow_warnings)) }
#if remaining-insets != () {
  render-block({
    heading(level: 2, render-text(briefing.insets_heading))
    grid(columns: (1fr, 1fr), gutter: gutter, ..remaining-insets.map(render-map-figure))
    block(above: 3mm, breakable: false, render-legend-entries(header, 4))
  })
}
#if briefing.totals != () { render-block(breakable: false, render-metrics(briefing.totals, briefing.totals.len())) }
#for report-table in briefing.tables { render-block(breakable: report-table.rows.len() > 8, render-table(report-table)) }
