"""What every operator shares between the dispatcher and a launch. Nothing here names an operator."""
