"""Results in the form that CI servers show."""

from collections.abc import Sequence
from io import BytesIO

from junitparser import Failure, JUnitXml, TestCase, TestSuite

from cnp.tools.verify.results import Result


def junit_xml(suite_name: str, results: Sequence[Result]) -> bytes:
    suite = TestSuite(suite_name)
    cases = []
    for result in results:
        case = TestCase(result.name, suite_name, round(result.seconds, 3))
        if result.failure:
            failure = Failure(result.failure.splitlines()[0])
            failure.text = result.failure
            case.result = [failure]
        if result.cycles:
            case.system_out = f"{result.cycles} cycles"
        cases.append(case)
    suite.add_testcases(cases)  # at once, since each call counts all the cases again
    report = JUnitXml()
    report.add_testsuite(suite)
    report.update_statistics()
    report.write(buffer := BytesIO())
    return buffer.getvalue()
