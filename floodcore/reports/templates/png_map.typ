#import "components.typ": *

#let png-content = data.content
#let (header, map) = png-content
#let is-wide = map.width > 1.5 * map.height
#let width = calc.max(map.width * 1mm + tick-margin + if is-wide { 0mm } else { gutter + legend-width }, 150mm)

#set page(width: width + 12mm, height: auto, margin: 6mm, fill: white)
#show: apply-styles.with(8.5pt)

#render-header(header)
#for string in png-content.warnings { render-warning(render-text(string)) }
#v(2.5mm)
#if is-wide {
  render-map-figure(map)
  block(above: 2mm, render-bottom-legend(header, extra: block(above: 3mm, render-metrics(png-content.metrics, 3))))
} else {
  grid(columns: (auto, 1fr), column-gutter: gutter, render-map-figure(map), {
    render-side-legend(header)
    block(above: 3mm, render-metrics(png-content.metrics, 1))
  })
}
#block(above: 3mm, render-text(png-content.limitations_notice))
#if header.translation != "" { block(above: 2mm, render-caption(header.translation)) }
#render-credits(header)
