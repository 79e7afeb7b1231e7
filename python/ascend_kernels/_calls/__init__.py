"""The path from the dispatcher to a launch, for every operator. Nothing here names an operator."""
