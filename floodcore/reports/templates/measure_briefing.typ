#import "first_page.typ": *

#let (header, first_page) = data.content
#show: apply-styles.with(first_page.text_pt * 1pt)
#context {
  let measure-height(body, width: page-width) = measure(block(width: width, body)).height.mm()
  let text-height = measure-height(render-above-map(header, first_page)) + measure-height(render-below-map(header, first_page))
  let measured = (
    width: page-width.mm(),
    height: page-height.mm() - text-height - 0.5,
    legend_width: legend-width.mm(),
    side_legend_height: measure-height(render-side-legend(header), width: legend-width),
    bottom_legend_height: measure-height(render-bottom-legend(header)),
    gutter: gutter.mm(),
    horizontal_margin: tick-margin.mm(),
    vertical_margin: (tick-margin + scale-margin).mm(),
    caption_height: caption-height.mm(),
  )
  [#metadata(measured) <measured>]
}
