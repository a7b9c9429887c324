"""Where things are kept. No SQL, and no path inside the home, appears above this package."""
