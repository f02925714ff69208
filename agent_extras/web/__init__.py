"""The tools that reach the web: fetch_url (fetching.py), and web_search for those who switch it on (searching.py)."""
