#import "components.typ": *

#show: apply-styles.with(8pt)
#context {
  let measure-label((string, style)) = {
    let width = calc.min(measure(render-map-label(string, style)).width + 0.05mm, max-label-width)
    (width.mm(), measure(block(width: width, render-map-label(string, style))).height.mm())
  }
  [#metadata(data.content.map(measure-label)) <measured>]
}
