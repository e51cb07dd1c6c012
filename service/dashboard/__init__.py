"""The dashboard: pages that the server renders, and that also work without scripts.

`routes` gives each address two functions from `pages/`, one to show it and one to take its forms.
`serving` checks the session and the role, and calls them with a `PageRequest`. After a refusal,
the page is shown again with what was typed, and each mistake beside its field. The scripts keep a
page live by fetching it again and changing what differs, so all markup is in `templates/`.
"""
