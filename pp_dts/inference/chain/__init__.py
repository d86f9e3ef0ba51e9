"""The chain seam: how evidence crosses a link."""
