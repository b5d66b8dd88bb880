"""The p-median objective: swap search and Lagrangian bounds."""
