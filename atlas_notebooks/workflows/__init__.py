"""Parameters, result files and reports of the papermill workflows."""
