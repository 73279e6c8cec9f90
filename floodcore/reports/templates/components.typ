// Components shared by the PDF and the PNG. Text comes from `data.json`, and is typeset but never evaluated.

#let data = json("data.json")
#let text-colour = rgb("#192332")
#let muted-colour = rgb("#55606f")
#let accent-colour = rgb("#0b4a8b")
#let panel-colour = rgb("#eef3f9")
#let rule-stroke = 0.4pt + rgb("#c3ccd8")
#let warning-colour = rgb("#9c3510")
#let gutter = 4mm
#let tick-margin = 3.2mm
#let scale-margin = 4.6mm
#let caption-height = 4.6mm
#let legend-width = 44mm
#let letter-size = 4mm

#let apply-styles(size, body) = {
  set text(
    font: ("FiraGO", "Noto Sans Arabic"), // for other scripts, Typst falls back to any font that has the glyph
    size: size,
    fill: text-colour,
    lang: data.language,
    dir: if data.rtl { rtl } else { ltr },
  )
  set par(leading: if data.rtl { 0.68em } else { 0.52em }, spacing: 0.85em)
  set block(spacing: 0pt)
  show heading: it => block(sticky: true, below: 1.9mm, text(size: size + 1pt, fill: accent-colour, weight: "bold", it.body))
  body
}

// Isolate the direction of `string`, replace its control characters, and add break points to very long words.
#let render-text(string) = {
  let breakable = string.replace(regex("\p{Cc}+"), " ").replace(regex("[\p{Latin}\p{Cyrillic}\p{Greek}\d_.]{24,}"), match => {
    match.text.clusters().chunks(6).map(array.join).join("\u{200b}")
  })
  if data.rtl or string.contains(regex("[\p{Arabic}\p{Hebrew}]")) { "\u{2068}" + breakable + "\u{2069}" } else { breakable }
}

#let render-caption(string) = text(size: 6.5pt, fill: muted-colour, render-text(string))

// Maps

#let label-styles = (
  "town": (size: 7pt, weight: "bold", fill: text-colour),
  "cut off": (size: 7pt, weight: "bold", fill: rgb("#7d107d")),
  "district": (size: 6.8pt, weight: "bold", fill: rgb("#5b4470")),
  "facility": (size: 5.8pt, weight: "regular", fill: text-colour),
)
#let max-label-width = 38mm

#let render-map-label(string, style, ..options) = {
  set par(leading: 0.3em)
  let label-text = text(..label-styles.at(style), ..options, render-text(string))
  pad(x: 0.2mm, y: 0.55mm, if style == "district" { upper(label-text) } else { label-text })
}

#let place-at(x, y, body) = place(top + left, dx: x * 1mm, dy: y * 1mm, body)
#let render-symbol(svg, size) = image(bytes(svg), format: "svg", width: size, height: size)
#let render-inset-letter(name) = box(width: letter-size, height: letter-size, fill: text-colour, {
  align(center + horizon, text(size: 8pt, fill: white, weight: "bold", name))
})

#let render-map-body(map) = block(width: map.width * 1mm, height: map.height * 1mm, {
  for image-name in map.image_names {
    place-at(0, 0, image(image-name, width: 100%, height: 100%, fit: "stretch", scaling: "pixelated"))
  }
  place-at(0, 0, rect(width: 100%, height: 100%, stroke: 0.5pt + text-colour))
  for (name, (x, y, width, height)) in map.frames {
    place-at(x, y, rect(width: width * 1mm, height: height * 1mm, stroke: if name == "" { 1pt + red } else { 0.7pt + text-colour }))
    if name != "" { place-at(x, y, render-inset-letter(name)) }
  }
  for (svg, (x, y, size, _)) in map.markers.rev() { place-at(x, y, render-symbol(svg, size * 1mm)) }
  for (string, style, (x, y, width, _)) in map.labels {
    let place-label(..options) = place-at(x, y, block(width: width * 1mm, align(center, render-map-label(string, style, ..options))))
    pdf.artifact(place-label(stroke: (paint: white, thickness: 2.8pt, join: "round")))
    place-label()
  }
})

#let north-arrow = box(height: 3mm, stack(
  dir: ltr,
  spacing: 0.5mm,
  polygon(fill: text-colour, (1mm, 0mm), (2mm, 3mm), (1mm, 2.2mm), (0mm, 3mm)),
  text(size: 6.5pt, weight: "bold", "N"),
))

#let render-scale-bar(string, length) = {
  let render-segment(fill) = rect(width: length * 0.5mm, height: 1.1mm, fill: fill, stroke: 0.4pt + text-colour)
  set text(size: 6.5pt)
  grid(columns: 4, column-gutter: (1mm, 1mm, 2.5mm), align: horizon,
    "0", stack(dir: ltr, render-segment(text-colour), render-segment(white)), box(render-text(string)), north-arrow)
}

// A map with coordinate ticks above and to the left, and a scale bar below. It is left-to-right in every language.
#let render-map-figure(map) = block(breakable: false, width: map.width * 1mm + tick-margin, {
  if map.letter != "" {
    block(height: caption-height, inset: (left: tick-margin), grid(
      columns: 2, column-gutter: 1.5mm, align: horizon,
      render-inset-letter(map.letter), text(size: 7.5pt, weight: "bold", render-text(map.caption)),
    ))
  }
  set text(dir: ltr)
  block(inset: (left: tick-margin, top: tick-margin, bottom: scale-margin), {
    render-map-body(map)
    if map.graticule != none {
      let (longitudes, latitudes, scale) = map.graticule
      let render-tick(string) = box(width: 14mm, height: tick-margin, {
        place(top + center, text(size: 5.8pt, fill: muted-colour, string))
        place(bottom + center, line(length: 1mm, angle: 90deg, stroke: 0.4pt + text-colour))
      })
      for (string, x) in longitudes { place-at(x - 7, -tick-margin.mm(), render-tick(string)) }
      for (string, y) in latitudes { place-at(-tick-margin.mm(), y - 7, rotate(-90deg, reflow: true, render-tick(string))) }
      place-at(0, map.height + 1.3, box(width: calc.max(map.width, 30) * 1mm, render-scale-bar(..scale)))
    }
  })
})

#let render-locator(map) = block(breakable: false, {
  render-map-body(map)
  if map.caption != "" { block(above: 1.3mm, width: map.width * 1mm, render-caption(map.caption)) }
})

// The legend entries, in column-major order.
#let render-legend-entries(header, columns) = {
  set text(size: 6.6pt)
  set par(leading: if data.rtl { 0.6em } else { 0.4em })
  let render-entry((string, svg)) = grid(columns: (3mm, 1fr), column-gutter: 1.3mm, align: horizon, render-symbol(svg, 3mm), render-text(string))
  let parts = header.legend_entries.chunks(calc.ceil(header.legend_entries.len() / columns))
  grid(columns: (1fr,) * columns, column-gutter: 2mm, ..parts.map(part => stack(spacing: 0.45mm, ..part.map(render-entry))))
  block(above: 1.6mm, render-caption(header.map_note))
}

#let render-side-legend(header) = pad(top: tick-margin, {
  if header.locator != none { block(below: 3mm, render-locator(header.locator)) }
  heading(level: 2, header.legend_heading)
  render-legend-entries(header, 1)
})

// `extra` is content to put under the entries, beside the locator map.
#let render-bottom-legend(header, extra: none) = if header.locator == none { render-legend-entries(header, 4) + extra } else {
  grid(columns: (1fr, auto), column-gutter: gutter, render-legend-entries(header, 3) + extra, render-locator(header.locator))
}

// Text

#let render-header(header) = {
  let length = header.title.clusters().len()
  let title = {
    text(size: 8.5pt, weight: "bold", fill: accent-colour, upper(render-text(header.document_type)))
    block(above: 2.4mm, {
      set par(leading: 0.4em)
      text(size: if length > 110 { 11pt } else if length > 45 { 14pt } else { 20pt }, weight: "bold", render-text(header.title))
    })
  }
  let issuer = ()
  if header.agency != "" {
    issuer.push(context block(width: calc.min(50mm, measure(text(size: 8pt, weight: "bold", header.agency)).width + 1mm), {
      align(end, text(size: 8pt, weight: "bold", render-text(header.agency)))
    }))
  }
  if header.logo != none {
    issuer.push(context {
      let natural-size = measure(image(header.logo, height: 12mm))
      image(header.logo, width: calc.min(natural-size.width, 36mm))
    })
  }
  grid(columns: (1fr,) + (auto,) * issuer.len(), column-gutter: 3mm, align: horizon, title, ..issuer)
  block(above: 3mm, width: 100%, inset: (bottom: 2.2mm), stroke: (bottom: 1.2pt + accent-colour), {
    set text(size: 8pt, fill: muted-colour)
    grid(columns: (1fr, auto), column-gutter: gutter, render-text(header.dates), render-text(header.issued))
    if header.replaces != "" {
      block(above: 1.8mm, width: 100%, align(end, text(weight: "bold", render-text(header.replaces))))
    }
  })
  if header.simulated != "" {
    block(width: 100%, fill: rgb("#ffe08a"), inset: 1.6mm, {
      align(center, text(size: 8.5pt, weight: "bold", render-text(header.simulated)))
    })
  }
}

#let render-metrics(entries, columns) = grid(
  columns: (1fr,) * columns,
  gutter: 1.2mm,
  fill: panel-colour,
  inset: (x: 2mm, y: 1.8mm),
  // The last entry fills its row.
  ..entries.enumerate(start: 1).map(((number, (name, value, note))) => grid.cell(colspan: if number == entries.len() { 1 + calc.rem-euclid(-number, columns) } else { 1 }, {
    text(size: 7pt, weight: "bold", render-text(name))
    let size = if value.clusters().len() > 16 { 10pt } else { 13pt }
    block(above: 1.6mm, below: 1.6mm, text(size: size, weight: "bold", fill: accent-colour, render-text(value)))
    render-caption(note)
  })),
)

#let render-callout(colour, fill, body) = block(
  width: 100%,
  above: 2.5mm,
  fill: fill,
  inset: (x: 2.5mm, y: 1.9mm),
  stroke: if data.rtl { (right: 2pt + colour) } else { (left: 2pt + colour) },
  body,
)

#let render-warning(body) = render-callout(warning-colour, rgb("#fdf1e8"), body)

#let render-credits(header) = block(width: 100%, above: 3mm, inset: (top: 1.6mm), stroke: (top: rule-stroke), {
  set text(size: 5.8pt, fill: muted-colour)
  set par(spacing: 0.6em)
  par(render-text(header.method))
  par(text(lang: "en", dir: ltr, header.credits))
})
