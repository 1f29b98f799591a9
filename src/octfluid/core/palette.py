"""Okabe and Ito's colours, which colour-blind readers can tell apart."""

COLOURS = {
    "fluid": "#56b4e9",
    "irf": "#56b4e9",
    "srf": "#e69f00",
    "ped": "#009e73",
    "doubt": "#cc79a7",
    "surfaces": "#f0e442",
}
# Red, green and blue of labels 0 to 3.
LABEL_RGB = [(0, 0, 0), *(tuple(bytes.fromhex(COLOURS[k][1:])) for k in ("irf", "srf", "ped"))]
