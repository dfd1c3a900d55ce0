"""`auto`: complementary model families, weighted by cross-validation. See docs/auto.md."""
