"""What `part-mm serve` runs: the guard, the routes, and the work behind each tab."""
