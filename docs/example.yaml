# One customer, and the provider that `heliograph simulate --port 2700` runs. configuration.md has every key.
customers:
  - name: clinic
    password: ${CLINIC_PASSWORD}
    numbers: ["15550100"]
providers:
  - name: acme
    host: 127.0.0.1
    port: 2700
    system_id: heliograph
    password: anything
routes:
  - name: uk
    prefix: "44"
    providers: [acme]
