"""Making results: showing tasks and needs, fitting a page, and wording the next step."""
