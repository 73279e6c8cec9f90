"""Deliver stored alerts, and notices of problems, to every channel at least once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from floodcore.errors import InputError
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import tr, use_locale
from floodcore.monitoring import channels
from floodcore.monitoring.config import MonitorConfig
from floodcore.monitoring.state import Alert, AreaState, MonitorState, PassRecord, WatchedArea
from floodcore.monitoring.update import AreaOutcome, collect_errors

NOTICE_INTERVAL = timedelta(7)  # between reminders of a problem that persists


def format_alert(name: str, record: PassRecord, alert: Alert) -> tuple[str, str]:
    """Return the title and the body of `alert` in the current locale."""
    from floodcore.presentation.formatting import format_km2, format_period, format_rounded_count

    lines = [tr("Flood that no earlier alert reported: {area}.", area=format_km2(alert.new_flood_km2))]
    if alert.new_people:
        lines.append(tr("About {count} people live there.", count=format_rounded_count(alert.new_people)))
    if alert.new_check_first_people:
        count = format_rounded_count(alert.new_check_first_people)
        lines.append(tr("Check first: about {count} people live beside it, where radar cannot see.", count=count))
    title = tr("Flood alert: {area}, {day}", area=name, day=format_period(str(record.day)))
    return title, "\n\n".join([" ".join(lines), *alert.key_messages])


def send_test_messages(config: MonitorConfig) -> list[Message]:
    """Send a test message to each channel of `config`, and return the errors."""
    dispatcher = Dispatcher(config, MonitorState())
    with use_locale(config.language):
        text = tr("This is a test of flood alerts from floodcore.")
    for channel in config.channels:
        dispatcher.send(channel, "floodcore", text)
    return [*config.invalid_channels.values(), *dispatcher.channel_errors.values()]


@dataclass
class Dispatcher:
    """Sends the messages of one run, and records the channels that fail."""

    config: MonitorConfig
    monitor_state: MonitorState
    channel_errors: dict[str, Message] = field(default_factory=dict)
    working_channels: set[str] = field(default_factory=set)

    def send(self, channel: str, title: str, body: str, attachment: Path | None = None) -> bool:
        try:
            channels.send_message(channel, title, body, attachment)
        except InputError as error:
            if attachment and channel in self.monitor_state.channel_failures:  # the attachment may be over its limit
                return self.send(channel, title, body)
            self.channel_errors[channel] = error.message
            return False
        self.working_channels.add(channel)
        return True

    def _deliver_alert(self, area: WatchedArea, state: AreaState, record: PassRecord, alert: Alert) -> None:
        for channel in self.config.channels:
            if channel not in alert.delivered_channels:
                with use_locale(self.config.language):
                    title, body = format_alert(area.name, record, alert)
                briefing_path = area.directory / alert.briefing if alert.briefing else None
                if self.send(channel, title, body, briefing_path if briefing_path and briefing_path.exists() else None):
                    alert.delivered_channels.append(channel)
                    area.write_state(state)
        if not self.config.invalid_channels and set(self.config.channels) <= set(alert.delivered_channels):
            alert.is_delivered = True
            area.write_state(state)

    def deliver_alerts(self, area: WatchedArea, state: AreaState) -> AreaOutcome:
        """Write the missing briefings in `state`, and send its undelivered alerts. The caller holds the area's lock."""
        outcome = AreaOutcome()
        for record, alert in [(item, item_alert) for item in state.passes for item_alert in item.alerts]:
            if not alert.briefing and area.get_map_directory(record).exists():
                from floodcore.monitoring.briefings import write_briefing

                with collect_errors() as errors:  # the alert is sent all the same
                    outcome.warnings += write_briefing(area, state, record, alert, self.config.language)
                    area.write_state(state)
                outcome.failures += [Message("briefing_failed", day=record.day, reason=error) for error in errors]
            if not alert.is_delivered:
                self._deliver_alert(area, state, record, alert)
        return outcome

    def check_channels(self) -> None:
        """Record each channel whose variable is unset, so that this shows before an alert needs it."""
        for channel in self.config.channels:
            try:
                channels.get_channel_url(channel)
            except InputError as error:
                self.channel_errors[channel] = error.message

    def deliver_notices(self, problems: Mapping[str, Message], now: datetime) -> None:
        """Send each channel one message with those of `problems`, by key, that it has not had in `NOTICE_INTERVAL`."""
        notified = {}
        for channel in self.config.channels:
            times = self.monitor_state.notified.get(channel, {})
            times = {key: time for key, time in times.items() if key in problems and now - time < NOTICE_INTERVAL}
            if due_keys := [key for key in problems if key not in times]:
                with use_locale(self.config.language):
                    title = tr("Flood monitoring needs attention")
                    body = "\n\n".join(problems[key].format_text("command_line") for key in due_keys)
                if self.send(channel, title, body):
                    times |= dict.fromkeys(due_keys, now)
            notified[channel] = times
        self.monitor_state.notified = notified
