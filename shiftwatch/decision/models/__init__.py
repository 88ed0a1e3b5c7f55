"""Which model scored a batch: releases, and versions that serve side by side."""
