"""The operators' console: a page, the routes that it polls, and the actions that it offers. `static` holds the page."""
