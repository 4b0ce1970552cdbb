import os

from mdsan_ros.inference.library_threads import limit_library_threads

limit_library_threads()
os.environ["YOLO_OFFLINE"] = "1"
