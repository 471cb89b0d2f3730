from tocsin_detector.errors import DetectorError


class ResponseError(DetectorError):
    """A firewall or a switch cannot be used. The message is one sentence, fit to show to an operator."""
