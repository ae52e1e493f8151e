"""The tables, their migrations, and the queries over them."""
