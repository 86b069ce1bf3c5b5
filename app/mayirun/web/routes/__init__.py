"""One blueprint, named `routes`, for each part of the site. Every route declares its access rule."""
