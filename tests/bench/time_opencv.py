"""OpenCV as a contestant. images.py has the usage."""

import cv2
import numpy as np

from contest import Array, Params, allocate
from images import GREY_WEIGHTS, Methods, compete, unsharp_taps


def to_grey(planes: Array, grey: Array) -> None:
    red, green, blue = GREY_WEIGHTS
    cv2.addWeighted(planes[0], red, planes[1], green, 0, dst=grey)
    cv2.scaleAdd(planes[2], blue, grey, dst=grey)


def harris(_: Params, image: Array, output: Array) -> Methods:
    grey, response = (allocate(image.shape[1:], "float32") for _ in range(2))

    def call() -> None:
        to_grey(image, grey)
        cv2.cornerHarris(grey, blockSize=3, ksize=3, k=0.04, dst=response)
        output[...] = response[2:-2, 2:-2]

    yield "cornerHarris", call


def unsharp(params: Params, image: Array, output: Array) -> Methods:
    grey, ratio = (allocate(image.shape[1:], "float32") for _ in range(2))
    taps = np.array(unsharp_taps(params), np.float32)

    def call() -> None:
        to_grey(image, grey)
        cv2.sepFilter2D(grey, -1, taps, taps, dst=ratio, borderType=cv2.BORDER_REPLICATE)
        cv2.addWeighted(grey, 2, ratio, -1, 0, dst=ratio)
        cv2.divide(ratio, grey, dst=ratio)
        for plane, sharpened in zip(image, output, strict=True):
            cv2.multiply(plane, ratio, dst=sharpened)

    yield "sepFilter2D", call


def maxfilter(params: Params, image: Array, output: Array) -> Methods:
    square = np.ones([2 * params["R"] + 1] * 2, np.uint8)
    yield "dilate", lambda: cv2.dilate(image, square, dst=output)


def histeq(_: Params, image: Array, output: Array) -> Methods:
    yield "equalizeHist", lambda: cv2.equalizeHist(image, dst=output)


def ycrcb(_: Params, image: Array, output: Array) -> Methods:
    yield "cvtColor", lambda: cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb, dst=output)


if __name__ == "__main__":
    peers = harris, unsharp, maxfilter, histeq, ycrcb
    compete(cv2.__version__, cv2.setNumThreads, {peer.__name__: peer for peer in peers})
