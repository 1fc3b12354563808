users:
  - {email: ops@example.com, name: Operations, role: admin}
  - {email: support@example.com, name: Support desk, role: employee, scopes: ["shop:*"]}
agents:
  - {name: support-bot, user: support@example.com, scopes: ["shop:*"]}
servers:
  - name: shop
    url: ${SHOP_URL}
    headers: {Authorization: "Bearer ${SHOP_TOKEN}"}
    # No approvers, so the admins decide: the newcomer is one, whatever address they give.
    tools:
      "get_*": {risk: low}
      refund: {risk: high, reversible: false, effects: Sends money to a customer's card., affects: The customer who placed the order.}
      send_email: {risk: high, reversible: false, effects: Sends mail from the shop's own address., affects: Whoever it is addressed to.}
      export_customers: {risk: forbidden}
policies:
  - name: large refunds
    server: shop
    tools: [refund]
    when: args.amount_usd > 100
    confirmation: step_up_auth_required
    validity: once
