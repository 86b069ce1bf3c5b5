"""From stored records to HTML."""
