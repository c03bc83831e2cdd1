kind: ListenerSet
cases:
  - name: the template
    expect: admitted
  - name: a Gateway that allows none
    expect: warned
    patch:
      spec: {parentRef: {name: dedicated}}
  - name: a listener like the Gateway's own
    expect: warned
    patch:
      spec: {listeners: [{name: http, protocol: HTTP, port: 80}]}
