"""What people look at: sheets, the report, the guide and the served page."""
