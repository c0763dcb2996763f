"""What the projection pass learns on its way. Each watcher is a reduction over scored rows."""
