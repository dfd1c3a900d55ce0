"""Reports: one document model, written as Markdown and as a self-contained page."""
