"""Tables, figures and the HTML page. This package sees only arrays and tables."""
