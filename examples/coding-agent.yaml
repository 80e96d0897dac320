# An agent that reads from anywhere and clones from GitHub. In one repository it can push to branches under agent/,
# open pull requests and write comments, with a token that it never holds. It cannot push elsewhere, delete a branch,
# merge or change a setting, nor write to GitHub under a stranger's token. What its reads carry out is not bounded:
# research-agent.yaml shows that.
name: coding-agent
resources: {cpu: 2, memory: 2Gi, disk: 10Gi}
lifetime: {ttl: 8h}
sudo: true
credentials:
  GITHUB_TOKEN: {hosts: [github.com, api.github.com]}
egress:
  requireCredential: [github.com, api.github.com]
  rules:
    - hosts: [api.github.com]
      methods: [POST]
      routes: [/repos/example/app/pulls, /repos/example/app/issues/*/comments]
  grants:
    - {type: git-fetch, hosts: [github.com]}
    - {type: git-push, hosts: [github.com], repos: [example/app], refs: [refs/heads/agent/*]}
