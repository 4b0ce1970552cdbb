# Each venv is made on first use. PYTHON picks the interpreter.
PYTHON ?= python3
export YOLO_OFFLINE = 1

.PHONY: demo test lint test-core test-ros benchmark

demo: .venv/ready
	.venv/bin/mdsan demo

# The two venvs install at the same time. The test suites run in turn, because the nodes need the cores.
test:
	$(MAKE) --jobs 2 lint $(if $(ROS_DISTRO),,.venv-ros/ready)
	$(MAKE) test-core test-ros

lint: .venv-dev/ready
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy

test-core: .venv-dev/ready
	.venv-dev/bin/pytest --ignore test/nodes --numprocesses 2 --dist worksteal

# On the ROS 2 that is sourced, or else on ROS wheels.
test-ros: $(if $(ROS_DISTRO),,.venv-ros/ready)
	test/with_ros.sh pytest test/nodes

benchmark: .venv-dev/ready
	.venv-dev/bin/pip install --quiet --editable '.[train,benchmark]'
	.venv-dev/bin/python benchmarks/speed.py

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable .
	touch $@

.venv-dev/ready: pyproject.toml
	$(PYTHON) -m venv .venv-dev
	.venv-dev/bin/pip install --quiet --editable '.[train,test]'
	touch $@

# Our own package is removed again, so that the nodes come from colcon's install alone.
.venv-ros/ready: pyproject.toml $(wildcard test/ros_wheels/*.*) mdsan_ros/messages/typestore.py
	$(PYTHON) -m venv .venv-ros
	.venv-ros/bin/pip install --quiet --requirement test/ros_wheels/requirements.txt --editable . pytest psutil
	.venv-ros/bin/python test/ros_wheels/prepare.py
	.venv-ros/bin/pip uninstall --quiet --yes mdsan_ros
	touch $@
