# Alerts on the metrics of neutron-vpn-exporter, scraped as the job neutron-vpn.
# To test a change: promtool test rules alerts-test.yml
groups:
  - name: neutron-vpn
    rules:
      # The reason is no label, since a new reason would start the wait again.
      - alert: VpnConnectionDown
        expr: neutron_vpn_connection_up == 0 and neutron_vpn_connection_enabled == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            VPN connection {{ $labels.name }} is down:
            {{ with printf "neutron_vpn_connection_status{connection_id=%q}"
            $labels.connection_id | query }}{{ or (first . | label "reason")
            (first . | label "status") }}{{ end }}

      - alert: VpnTunnelDown
        expr: >-
          neutron_vpn_tunnel_up == 0
          and on (connection_id) neutron_vpn_connection_up == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            VPN connection {{ $labels.name }} runs on one tunnel: tunnel
            {{ $labels.tunnel }} to {{ $labels.peer_address }} is down

      # Three outages make six changes.
      - alert: VpnConnectionFlapping
        expr: increase(neutron_vpn_connection_status_changes_total[30m]) >= 6
        labels:
          severity: warning
        annotations:
          summary: VPN connection {{ $labels.name }} keeps going up and down

      - alert: VpnCertificateExpiring
        expr: >-
          neutron_vpn_certificate_expiry_timestamp_seconds - time() < 30 * 86400
          and neutron_vpn_certificate_in_use == 1
        labels:
          severity: warning
        annotations:
          summary: >-
            VPN certificate {{ $labels.name }}
            {{ if gt $value 0.0 }}expires in {{ humanizeDuration $value }}{{ else }}has expired{{ end }}

      - alert: VpnAgentDown
        expr: neutron_vpn_agent_up == 0 and neutron_vpn_agent_enabled == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The VPN agent on {{ $labels.host }} is dead

      # This one also works with L3 agents, and for a project's reader.
      - alert: VpnConnectionsWithoutAgent
        expr: count by (job, instance) (neutron_vpn_connection_status{reason="AGENT_DOWN"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "VPN connections whose agent is dead: {{ $value }}"

      # Without this one, a blind exporter would look like a cloud with no faults.
      - alert: VpnMetricsMissing
        expr: neutron_vpn_api_up == 0 or up{job="neutron-vpn"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The exporter at {{ $labels.instance }} gives no VPN metrics
