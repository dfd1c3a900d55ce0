"""RUAD: robustness-enhanced uplift modelling with adversarial feature desensitisation."""
