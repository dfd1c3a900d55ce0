"""From stored predictions to metrics, intervals and verdicts."""
