# Applied by the `demo` service. The route is for this customer alone, so no real traffic reaches the simulator.
customers:
  - name: demo
    password: ${DEMO_PASSWORD}
    numbers: ["15550100"]
providers:
  - name: simulator
    host: ${SIMULATOR_HOST}
    port: 2700
    system_id: heliograph
    password: ${SIMULATOR_PASSWORD}
routes:
  - name: demo
    customer: demo
    providers: [simulator]
