# An agent that reads from anywhere and clones from GitHub. In one repository it can open pull requests and write
# comments, with a token that it never holds. It cannot push, merge or change a setting, nor use that API under a
# stranger's token. What its reads carry out is not bounded: research-agent.yaml shows that.
name: coding-agent
resources: {cpu: 2, memory: 2Gi, disk: 10Gi}
lifetime: {ttl: 8h}
credentials:
  GITHUB_TOKEN: {hosts: [api.github.com]}
egress:
  requireCredential: [api.github.com]
  rules:
    - hosts: [api.github.com]
      methods: [POST]
      routes: [/repos/example/app/pulls, /repos/example/app/issues/*/comments]
  grants:
    - {type: git-fetch, hosts: [github.com]}
