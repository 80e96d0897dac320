# An agent that reads the open web, where any page may tell it to leak what it knows. It can write only its queries,
# under our own key, and new notes. All its reads together can tell strangers 8 KiB: some thousands of links, or a
# hundred search results.
name: research-agent
resources: {cpu: 1, memory: 1Gi}
lifetime: {ttl: 1h}
credentials:
  SEARCH_KEY: {hosts: [search.example.com], headers: [X-Api-Key]}
egress:
  leakBudget: 8Ki
  maxReadRequestBytes: 2Ki
  deniedHosts: ["*.corp.example.com"]
  requireCredential: [search.example.com]
  rules:
    - {hosts: [search.example.com], methods: [POST], routes: [/v1/search]}
    - {hosts: [notes.example.com], methods: [POST], routes: [/new]}
