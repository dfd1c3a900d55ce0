"""The built-in nets by name. Listing them imports none."""

from baselines.entry import Entry

NETS = {
    "s-nn": Entry("baselines.nets.simple:SNN", "S-NN"),
    "t-nn": Entry("baselines.nets.simple:TNN", "T-NN"),
    "to-nn": Entry("baselines.nets.simple:TONN", "TO-NN"),
    "tarnet": Entry("baselines.nets.tarnet:TARNet", "TARNet"),
    "cfr-wass": Entry("baselines.nets.cfr:CFR", "CFR-Wass", {"distance": "wasserstein"}),
    "cfr-mmd": Entry("baselines.nets.cfr:CFR", "CFR-MMD", {"distance": "mmd"}),
    "dragonnet": Entry("baselines.nets.dragonnet:Dragonnet", "Dragonnet"),
    "cite": Entry("baselines.nets.cite:CITE", "CITE"),
    "flextenet": Entry("baselines.nets.flextenet:FlexTENet", "FlexTENet"),
    "snet": Entry("baselines.nets.snet:SNet", "SNet"),
    "euen": Entry("baselines.nets.euen:EUEN", "EUEN"),
    "descn": Entry("baselines.nets.descn:DESCN", "DESCN"),
    "efin": Entry("baselines.nets.efin:EFIN", "EFIN"),
}
