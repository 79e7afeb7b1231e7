"""`ak.survey`: what the drop-in would save in code that runs without it."""
