// One page for each formula, cut to its size, for the web page.
#import "shared.typ": formula, ink
#set page(width: auto, height: auto, margin: 1.5pt, fill: none)
#set text(font: ("Liberation Sans", "DejaVu Sans"), fill: ink)
#for markup in json("data.json") {
  page(context {
    let body = formula(markup)
    block(width: calc.min(measure(body).width + 1pt, 140mm), body)
  })
}
