# Run with: promtool test rules alerts-test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: An enabled connection that stays down is named with its reason
    interval: 1m
    input_series:
      - series: neutron_vpn_connection_up{connection_id="a", name="office"}
        values: 1 0 1 0 0 0 0 1
      - series: neutron_vpn_connection_enabled{connection_id="a", name="office"}
        values: 1x7
      - series: neutron_vpn_connection_status{connection_id="a", status="DOWN", reason="NEGOTIATING"}
        values: _ _ _ 1 stale
      - series: neutron_vpn_connection_status{connection_id="a", status="DOWN", reason="PEER_UNREACHABLE"}
        values: _ _ _ _ 1 1 1 stale
      - series: neutron_vpn_connection_up{connection_id="b", name="disabled"}
        values: 0x7
      - series: neutron_vpn_connection_enabled{connection_id="b", name="disabled"}
        values: 0x7
    alert_rule_test:
      - {eval_time: 4m, alertname: VpnConnectionDown}
      - eval_time: 5m
        alertname: VpnConnectionDown
        exp_alerts:
          - exp_labels: {connection_id: a, name: office, severity: critical}
            exp_annotations: {summary: "VPN connection office is down: PEER_UNREACHABLE"}
      - {eval_time: 7m, alertname: VpnConnectionDown}

  - name: One of two tunnels is an alert only while the other works
    interval: 1m
    input_series:
      - series: neutron_vpn_tunnel_up{connection_id="a", name="aws", tunnel="1", peer_address="203.0.113.1"}
        values: 1x5 0
      - series: neutron_vpn_tunnel_up{connection_id="a", name="aws", tunnel="2", peer_address="203.0.113.2"}
        values: 0x6
      - series: neutron_vpn_connection_up{connection_id="a", name="aws"}
        values: 1x5 0
    alert_rule_test:
      - {eval_time: 4m, alertname: VpnTunnelDown}
      - eval_time: 5m
        alertname: VpnTunnelDown
        exp_alerts:
          - exp_labels:
              {connection_id: a, name: aws, tunnel: "2", peer_address: 203.0.113.2, severity: warning}
            exp_annotations:
              summary: "VPN connection aws runs on one tunnel: tunnel 2 to 203.0.113.2 is down"
      - {eval_time: 6m, alertname: VpnTunnelDown}

  - name: Three outages in half an hour are flapping, and two are not
    interval: 5m
    input_series:
      - series: neutron_vpn_connection_status_changes_total{name="thrice"}
        values: 9 9 11 13 13 15x7
      - series: neutron_vpn_connection_status_changes_total{name="twice"}
        values: 9 9 11 13x9
    alert_rule_test:
      - eval_time: 30m
        alertname: VpnConnectionFlapping
        exp_alerts:
          - exp_labels: {name: thrice, severity: warning}
            exp_annotations: {summary: VPN connection thrice keeps going up and down}
      - {eval_time: 60m, alertname: VpnConnectionFlapping}

  - name: A certificate in use is an alert from 30 days before its expiry
    interval: 1m
    input_series:
      - series: neutron_vpn_certificate_expiry_timestamp_seconds{name="soon"}
        values: 864060x1
      - series: neutron_vpn_certificate_expiry_timestamp_seconds{name="past"}
        values: 1x1
      - series: neutron_vpn_certificate_expiry_timestamp_seconds{name="later"}
        values: 2600000x1
      - series: neutron_vpn_certificate_expiry_timestamp_seconds{name="unused"}
        values: 1x1
      - {series: 'neutron_vpn_certificate_in_use{name="soon"}', values: 1x1}
      - {series: 'neutron_vpn_certificate_in_use{name="past"}', values: 1x1}
      - {series: 'neutron_vpn_certificate_in_use{name="later"}', values: 1x1}
      - {series: 'neutron_vpn_certificate_in_use{name="unused"}', values: 0x1}
    alert_rule_test:
      - eval_time: 1m
        alertname: VpnCertificateExpiring
        exp_alerts:
          - exp_labels: {name: soon, severity: warning}
            exp_annotations: {summary: VPN certificate soon expires in 10d 0h 0m 0s}
          - exp_labels: {name: past, severity: warning}
            exp_annotations: {summary: VPN certificate past has expired}

  - name: A dead agent is an alert unless it was disabled
    interval: 1m
    input_series:
      - {series: 'neutron_vpn_agent_up{host="north"}', values: 1 0 0 0}
      - {series: 'neutron_vpn_agent_enabled{host="north"}', values: 1x3}
      - {series: 'neutron_vpn_agent_up{host="drained"}', values: 0x3}
      - {series: 'neutron_vpn_agent_enabled{host="drained"}', values: 0x3}
      - series: neutron_vpn_connection_status{connection_id="a", reason="AGENT_DOWN"}
        values: _ 1 1 1
      - series: neutron_vpn_connection_status{connection_id="b", reason="PEER_UNREACHABLE"}
        values: 1x3
    alert_rule_test:
      - {eval_time: 2m, alertname: VpnAgentDown}
      - {eval_time: 2m, alertname: VpnConnectionsWithoutAgent}
      - eval_time: 3m
        alertname: VpnAgentDown
        exp_alerts:
          - exp_labels: {host: north, severity: critical}
            exp_annotations: {summary: The VPN agent on north is dead}
      - eval_time: 3m
        alertname: VpnConnectionsWithoutAgent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "VPN connections whose agent is dead: 1"}

  - name: An exporter that is away or cannot read the API is an alert
    interval: 1m
    input_series:
      - {series: 'up{job="neutron-vpn", instance="away"}', values: 0x5}
      - {series: 'up{job="other", instance="other"}', values: 0x5}
      - {series: 'neutron_vpn_api_up{job="neutron-vpn", instance="blind"}', values: 0x5}
      - {series: 'neutron_vpn_api_up{job="neutron-vpn", instance="well"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: VpnMetricsMissing}
      - eval_time: 5m
        alertname: VpnMetricsMissing
        exp_alerts:
          - exp_labels: {job: neutron-vpn, instance: away, severity: critical}
            exp_annotations: {summary: The exporter at away gives no VPN metrics}
          - exp_labels: {job: neutron-vpn, instance: blind, severity: critical}
            exp_annotations: {summary: The exporter at blind gives no VPN metrics}
