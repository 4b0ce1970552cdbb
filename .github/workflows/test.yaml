name: test
on: [push, pull_request]

jobs:
  core:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.10", limits: "numpy<2\nopencv-python-headless<5", targets: test-core}
          - {python: "3.14", limits: "", targets: lint test-core}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: echo "$LIMITS" > "$PIP_CONSTRAINT" && make ${{ matrix.targets }}
        env:
          LIMITS: ${{ matrix.limits }}
          PIP_CONSTRAINT: ${{ runner.temp }}/limits.txt
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

  ros:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy]
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --shm-size 1g
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Install
        run: |
          apt-get update
          apt-get install --yes python3-venv "ros-$ROS_DISTRO-"{cv-bridge,message-filters,vision-msgs}
          python3 -m venv --system-site-packages /opt/venv
          /opt/venv/bin/pip install "numpy<2" . "pytest>=8" psutil
      - name: Test the nodes and the launch file
        env:
          PYTEST_DISABLE_PLUGIN_AUTOLOAD: "1"  # ROS's plugins predate pytest 8
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          PATH=/opt/venv/bin:$PATH make test-ros
