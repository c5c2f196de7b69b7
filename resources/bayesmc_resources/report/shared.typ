#let ink = rgb("#1d242c")

// The markup is made from a checked formula's tokens. Names and numbers stand in it as string literals.
#let formula(markup) = {
  set text(size: 10pt, top-edge: "bounds", bottom-edge: "bounds")
  show math.frac: math.display
  eval(markup, mode: "math")
}
