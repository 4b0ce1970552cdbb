"""A stub of `message_filters.Subscriber`, for the ROS wheels, which lack that package."""


class Subscriber:
    def __init__(self, node, message_class, topic, **options):
        self._callbacks = []
        self.sub = node.create_subscription(message_class, topic, self.callback, **options)

    def callback(self, message):
        self.signalMessage(message)

    def registerCallback(self, callback):
        self._callbacks.append(callback)

    def signalMessage(self, message):
        for callback in self._callbacks:
            callback(message)
